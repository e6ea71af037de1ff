apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
  annotations:
    # A Job cannot be edited, so a change to it makes a new one.
    kustomize.toolkit.fluxcd.io/force: enabled
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: migrate
          image: registry.example.com/shop/migrate:1.0.0
          volumeMounts:
            - name: data
              mountPath: /data
      volumes:
        - name: data
          persistentVolumeClaim:
            claimName: database
