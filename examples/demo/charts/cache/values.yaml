replicas: 1
memory: 64mb
