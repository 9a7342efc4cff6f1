# Study A: Deformable DETR on BDD100K, centralised and federated.
base: _a_bdd.yaml
model: {name: deformable-detr, weights: SenseTime/deformable-detr}
train: {batch: 16, imgsz: 1344, lr0: 0.0002}   # the paper's long edge of 1333 px, in whole strides
federation: {rounds: 30}
sweep:
  variants:
    centralized: {federation.mode: centralized, federation.rounds: 50, train.epochs: 1}
    fedavg: {}
  forms:
    small:
      set:
        model.name: deformable-detr
        model.backbone: resnet10
        model.backbone_width: 16
        model.width: 64
        model.encoder_layers: 1
        model.decoder_layers: 2
        model.queries: 30
        train: {optimizer: adamw, lr0: 0.001, epochs: 3}
        federation.rounds: 3
      variants: {centralized: {federation.rounds: 5}}
    mobile:
      variants: {centralized: {federation.rounds: null}}
  source: Cherukuri, Sha and Huang (arXiv 2509.01868)
  published:
    - {where: {variant: centralized}, map50: 0.5356}
    - {where: {variant: fedavg}, map50: 0.5804}
