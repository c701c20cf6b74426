# For `ray job submit --runtime-env deploy/runtime-env.yaml --working-dir . -- python -m simultrans`.
# The package itself comes from the working directory, and Ray 2.61 from the cluster.
# If the nodes already have the dependencies, leave out `pip`.
pip:
  - "filelock>=3.13"
  - "gymnasium>=1.2,<2"
  - "jinja2>=3.1"
  - "matplotlib>=3.8"
  - "numpy>=1.26"
  - "psutil>=6"
  - "pyarrow>=17"
  - "pydantic>=2.7,<3"
  - "pyyaml>=6"
  - "ray[default,rllib,train,tune]>=2.61,<2.62"
  - "requests>=2.31"
  - "rich>=13"
  - "sacrebleu>=2.4,<3"
  - "sacremoses>=0.1.1"
  - "safetensors>=0.4"
  - "sentencepiece>=0.2"
  - "tensorboard>=2.16"
  - "torch>=2.6,<3"
  - "transformers>=5,<6"
  - "typer>=0.15"
excludes: [/.git, /.venv, /runs, /docs, /tests]
env_vars:
  RAY_USAGE_STATS_ENABLED: "0"
