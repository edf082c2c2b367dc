# Stops the controller between an attempt's charge and the release of its pod, so that this moment can be recorded.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: keep-finalizer}
spec:
  matchConstraints:
    objectSelector: {matchLabels: {hpcq.io/job: charged-not-released}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods]}]
  validations: [{expression: "has(object.metadata.finalizers)"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: keep-finalizer}
spec: {policyName: keep-finalizer, validationActions: [Deny]}
