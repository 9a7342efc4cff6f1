# urban_rush, but vehicles wait near the end of their trip until their update has left.
traffic:
  source: downtown
  hook: hold_until_uploaded.py:HoldUntilUploaded
train:
  max_images: 112
  charged_imgsz: 640
federation:
  clients_per_round: 4
  deadline_s: 40
  period_s: 40
