# Study C: YOLOv3 on two Raspberry Pi 5s over Wi-Fi, and the remedies that the thesis proposes.
# It names no rate, dataset or number of rounds, so those are ours. Its averaged model never detected anything.
data:
  source: ???
traffic:
  source: _desks.csv          # three that stand still for a week
network:
  measured: {up: 20, down: 40, shared: true}
fleet:
  size: 2
  devices: pi5
  compute_share: 1
  fit: true                   # by our estimate a batch of 16 does not fit in 8 GB
model: {name: yolov3}
train: {epochs: 5, batch: 16, imgsz: 640, optimizer: adamw, lr0: 0.001, weight_decay: 0}
federation:
  rounds: 10
  deadline_s: null
sweep:
  variants:
    fedavg: {}
    int8: {federation.codec: int8}
    lighter: {model.name: yolov8n}
  forms:
    small:
      set:
        model.name: yolov3-tiny
        train: {batch: 8, imgsz: 128, max_images: 32}
        data.train.max_images: 64
        data.test.max_images: 100
        federation.rounds: 3
        evaluation.every_s: 100000
    mobile:
      set: {traffic.source: rural, network: {preset: rural, measured: null}, duration_s: 14400, train: {epochs: 1, max_images: 32}}
