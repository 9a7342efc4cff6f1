"""Images and labels: readers, partitions, decoded frames and augmentation."""
