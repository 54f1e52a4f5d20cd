# Keeps the stand-in under load, and logs how each request ends.
apiVersion: v1
kind: Pod
metadata:
  name: client
spec:
  restartPolicy: Never
  terminationGracePeriodSeconds: 1
  containers:
    - name: client
      image: rayproject/ray:2.58.2
      command: [python, /app/client.py, stand-in]
      volumeMounts:
        - {name: app, mountPath: /app}
  volumes:
    - {name: app, configMap: {name: client}}
