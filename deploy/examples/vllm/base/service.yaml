apiVersion: v1
kind: Service
metadata:
  name: model
spec:
  selector:
    model.aibrix.ai/name: model
  ports:
    - {name: http, port: 8000, targetPort: serve}
