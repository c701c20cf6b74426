# A KubeRay RayJob that sweeps β. Replace the image and the bucket: the image is
# rayproject/ray:2.61.0-py311-gpu with this project installed by `pip install .`.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: simultrans-sweep
spec:
  entrypoint: >-
    python -m simultrans sweep multi30k-en-de --over beta=0.02,0.04,0.06 --over seed=0,1,2
    --out s3://my-bucket/runs/en-de policy.env_runners=2 policy.servers=4 policy.server_gpus=0.25
  # The driver trains the translator and evaluates. It keeps this GPU; the servers share the other.
  entrypointNumGpus: 1
  # A retry runs the same command, which resumes from the bucket.
  backoffLimit: 2
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}
      template:
        spec:
          containers:
            - name: head
              image: my-registry/simultrans:0.3.0
              resources:
                limits: {cpu: "4", memory: 16Gi}
    workerGroupSpecs:
      - groupName: workers
        replicas: 1
        minReplicas: 1
        maxReplicas: 1
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: my-registry/simultrans:0.3.0
                resources:
                  limits: {cpu: "16", memory: 64Gi, nvidia.com/gpu: "2"}
