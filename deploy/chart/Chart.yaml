apiVersion: v2
name: rayfleet
description: Controllers that run replicated multi-node Ray clusters
type: application
version: 0.1.0
appVersion: 0.1.0
