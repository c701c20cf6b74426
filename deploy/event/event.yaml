# simultrans serve --config deploy/event/event.yaml --out talks
model: google-t5/t5-small
pair: [en-de, en-fr]
asr: nvidia/parakeet-tdt-0.6b-v3
policy: auto:3
rooms: [Main hall, Workshop]
max_listeners: 1000
