# What the experiments of Cherukuri, Sha and Huang share. The optimiser and its rate are our choice.
data:
  source: ???
  partition: {shares: [50, 25, 12.5, 12.5]}
network:
  preset: ideal
fleet:
  devices: h100
  compute_share: 1
model: {name: yolov8x, weights: published}
train: {epochs: 3, batch: 32, imgsz: 640, charged_square: true, optimizer: adamw, lr0: 0.0005, lrf: 0.05}
evaluation: {smoothing: 0}    # the paper scores the latest global model
federation:
  rounds: 10
sweep:
  forms:
    small:
      set:
        model.name: yolov8n
        model.weights: null
        train: {epochs: 1, batch: 8, imgsz: 192, optimizer: muon, lr0: 0.008}
        data.train.max_images: 384
        data.test.max_images: 100
        evaluation.every_s: 100000
    mobile:                   # four hours under 5G, in jobs that a vehicle can finish
      set:
        duration_s: 14400
        traffic: {source: metro, demand: {vehicles_per_hour: 3000}}
        network: {preset: urban, cell: nr}
        fleet: {devices: agx_orin, compute_share: 0.5, fit: true}
        train: {epochs: 1, max_images: 256}
        federation: {rounds: null, deadline_s: 600, codec: int8, download: fp16, period_s: 120}
