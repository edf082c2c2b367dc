{{- /* An administrator of a job is whoever may write its status, as for `hpcq extend`. */}}
{{- $isAdministrator := "authorizer.group('hpcq.io').resource('hpcjobs').subresource('status').namespace(request.namespace).check('patch').allowed()" }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: hpcq-job-admin
  labels:
    {{- include "hpcq.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [hpcq.io]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [hpcjobs]
  matchConditions:
    - name: has-an-administrators-part
      expression: object.?spec.?admin.hasValue() || oldObject != null && oldObject.?spec.?admin.hasValue()
  variables:
    - {name: isAdministrator, expression: {{ quote $isAdministrator }}}
    - {name: new, expression: "dyn(object).?spec.orValue({})"}
    - {name: old, expression: "oldObject == null ? {} : dyn(oldObject).?spec.orValue({})"}
  validations:
    - expression: variables.new.?admin.orValue({}) == variables.old.?admin.orValue({}) || variables.isAdministrator
      reason: Forbidden
      message: only an administrator may set, change or remove spec.admin
    # The next two edits would have no effect, and their author should know.
    - expression: >-
        !variables.old.?admin.?hold.orValue(false) || variables.new.?hold.orValue(false) ||
        variables.new.?hold == variables.old.?hold || variables.isAdministrator
      reason: Forbidden
      message: an administrator holds this job; ask one to release it
    - expression: >-
        variables.new.?nice == variables.old.?nice ||
        !variables.old.?admin.?nice.hasValue() && !variables.old.?admin.?priority.hasValue() || variables.isAdministrator
      reason: Forbidden
      message: an administrator has set this job's priority or its nice, so spec.nice cannot be changed
---
# A stored object does not show who set a field, so these two cannot bind the owner. hpcq's own commands sign their edits.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: hpcq-job-admin-hint
  labels:
    {{- include "hpcq.labels" . | nindent 4 }}
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - apiGroups: [hpcq.io]
        apiVersions: ["*"]
        operations: [UPDATE]
        resources: [hpcjobs]
  validations:
    - expression: >-
        (!object.spec.?hold.orValue(false) || oldObject.spec.?hold.orValue(false)) &&
        object.spec.?nice.orValue(0) <= oldObject.spec.?nice.orValue(0) ||
        object.metadata.?annotations[?'hpcq.io/changed-by'] != oldObject.metadata.?annotations[?'hpcq.io/changed-by'] ||
        !{{ $isAdministrator }}
      message: the job's owner can undo spec.hold and spec.nice; set spec.admin.hold or spec.admin.nice to prevent that
{{- range $name, $action := dict "job-admin" "Deny" "job-admin-hint" "Warn" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: hpcq-{{ $name }}
  labels:
    {{- include "hpcq.labels" $ | nindent 4 }}
spec:
  policyName: hpcq-{{ $name }}
  validationActions: [{{ $action }}]
{{- end }}
