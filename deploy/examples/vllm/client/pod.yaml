apiVersion: v1
kind: Pod
metadata:
  name: client
spec:
  restartPolicy: Never
  terminationGracePeriodSeconds: 1
  containers:
    - name: client
      image: vllm
      command: [python, /app/client.py, smol, --users=3]
      volumeMounts:
        - {name: app, mountPath: /app}
  volumes:
    - {name: app, configMap: {name: client}}
