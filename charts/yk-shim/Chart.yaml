apiVersion: v2
name: yk-shim
description: A Kubernetes batch scheduler that can take Apache YuniKorn's place
type: application
version: 0.1.0
appVersion: "0.1.0"
# For matchConditions in webhook configurations.
kubeVersion: ">=1.30.0-0"
