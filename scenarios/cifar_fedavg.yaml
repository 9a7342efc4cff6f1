# Image classification with no traffic and no radio: ten clients, whose classes are unevenly mixed.
# fedcav-sim run cifar_fedavg data.source=PATH
fleet:
  size: 10
network:
  preset: ideal
data:
  source: ???                 # class folders, or torchvision's files of CIFAR, MNIST or GTSRB
  partition: {alpha: 0.5}
federation:
  clients_per_round: 10
  rounds: 20
