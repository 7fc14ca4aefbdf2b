apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [sluice.yaml]
images:
  - {name: sluice, newName: registry.example.com/sluice, newTag: latest} # where you pushed it
configMapGenerator:
  - name: sluice-policy
    files: [policy.yaml]
    options: {disableNameSuffixHash: true} # a change reloads the pods instead of replacing them
