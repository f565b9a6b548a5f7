about: The kernel takes the whole group and must get the views of each block.
expect: same
max_bytes_to_device: 576
