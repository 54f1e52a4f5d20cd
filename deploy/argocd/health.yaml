# Argo CD's health checks for fleets, ReplicaSets and RayClusters. This is a patch, so it keeps your other settings:
#
#   kubectl -n argocd patch configmap argocd-cm --patch-file deploy/argocd/health.yaml
#
# The scripts use none of Lua's libraries, so they do not need useOpenLibs.
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
data:
  resource.customizations.health.orchestration.aibrix.ai_RayClusterFleet: |
    local status = obj.status or {}
    if (status.observedGeneration or 0) < obj.metadata.generation then
      return {status = "Progressing", message = "the controller has not yet acted on the last change"}
    end
    local holding = {}
    for _, condition in ipairs(status.conditions or {}) do
      if condition.status == "True" then
        holding[condition.type] = condition
      end
    end

    if holding.Stalled then
      -- A request by annotation does not raise the generation.
      local retry = (obj.metadata.annotations or {})["rayfleet.dev/retry"]
      local failure = (status.rollout or {}).failure
      if retry and failure and retry ~= (failure.retry or "") then
        return {status = "Progressing", message = "the controller has not yet acted on the retry"}
      end
      return {status = "Degraded", message = holding.Stalled.message}
    end
    if obj.spec.paused then
      return {status = "Suspended", message = "the fleet is paused"}
    end
    if holding.AwaitingPromotion then
      return {status = "Suspended", message = holding.AwaitingPromotion.message}
    end
    if holding.Reconciling then
      return {status = "Progressing", message = holding.Reconciling.message}
    end

    -- AIBrix's controller sets none of those conditions.
    local desired, updated, available = obj.spec.replicas or 1, status.updatedReplicas or 0, status.availableReplicas or 0
    local message = updated .. " of " .. desired .. " updated, " .. available .. " available"
    if updated < desired or available < desired or (status.replicas or 0) > updated then
      return {status = "Progressing", message = message}
    end
    return {status = "Healthy", message = message}

  resource.customizations.health.orchestration.aibrix.ai_RayClusterReplicaSet: |
    local status = obj.status or {}
    if (status.observedGeneration or 0) < obj.metadata.generation then
      return {status = "Progressing", message = "the controller has not yet acted on the last change"}
    end
    for _, condition in ipairs(status.conditions or {}) do
      if condition.type == "Stalled" and condition.status == "True" then
        return {status = "Degraded", message = condition.message}
      end
      if condition.type == "Reconciling" and condition.status == "True" then
        return {status = "Progressing", message = condition.message}
      end
    end

    -- AIBrix's controller sets neither condition.
    local desired, available = obj.spec.replicas or 1, status.availableReplicas or 0
    local message = available .. " of " .. desired .. " available"
    if available < desired then
      return {status = "Progressing", message = message}
    end
    return {status = "Healthy", message = message}

  resource.customizations.health.ray.io_RayCluster: |
    local status = obj.status or {}
    local observed = status.observedGeneration or 0
    local conditions = {}
    for _, condition in ipairs(status.conditions or {}) do
      -- KubeRay leaves the conditions that rayfleet once wrote, and gives its own no generation.
      if (condition.observedGeneration or observed) == observed then
        conditions[condition.type] = condition
      end
    end
    local ready = conditions.Ready

    -- KubeRay has no Ready condition. It does not always update observedGeneration, and nor does MultiKueue.
    local isMirrored = obj.spec.managedBy == "kueue.x-k8s.io/multikueue"
    if observed == 0 or (ready and not isMirrored and observed < obj.metadata.generation) then
      return {status = "Progressing", message = "the controller has not yet acted on the last change"}
    end
    if conditions.Stalled and conditions.Stalled.status == "True" then
      return {status = "Degraded", message = conditions.Stalled.message}
    end
    if obj.spec.suspend then
      if status.state == "suspended" then
        return {status = "Suspended", message = "the cluster is suspended"}
      end
      return {status = "Progressing", message = "the cluster is being suspended"}
    end
    if ready then
      if ready.status == "True" then
        return {status = "Healthy", message = "all pods are ready"}
      end
      return {status = "Progressing", message = ready.reason .. ": " .. (ready.message or "")}
    end

    local workers, desired = status.readyWorkerReplicas or 0, status.desiredWorkerReplicas or 0
    local hasLostHead = conditions.HeadPodReady and conditions.HeadPodReady.status ~= "True"
    if status.state == "ready" and workers >= desired and not hasLostHead then
      return {status = "Healthy", message = "all pods are ready"}
    end
    return {status = "Progressing", message = "waiting for pods; " .. workers .. " of " .. desired .. " workers are ready"}
