# A downtown evening rush hour: synchronous rounds lose updates as trips end and deadlines pass.
seed: 0
duration_s: 1800
traffic:
  source: ../maps/downtown/downtown.sumocfg
fleet:
  size: 40
network:
  preset: urban
data:
  source: camera              # synthetic frames, drawn from the traffic around each vehicle
model:
  name: yolov8n
train:
  epochs: 1
  batch: 8
  max_images: 104             # a job's share of the frames that the vehicle holds
  imgsz: 192
  charged_imgsz: 640          # the vehicles pay for training at this size
federation:
  mode: sync
  clients_per_round: 3
  deadline_s: 27
  period_s: 20                # a round starts at most this often
