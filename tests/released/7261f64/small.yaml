duration_s: 39
traffic: {source: tracks.csv}
fleet: {size: 2}
data: {source: dataset/data.yaml}
train: {imgsz: 64, max_images: 4, batch: 4}
federation: {period_s: 15, deadline_s: 12}
