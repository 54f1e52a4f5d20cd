# What the overlays gpu and cpu share. Apply one of those.
resources: [fleet.yaml, service.yaml]
