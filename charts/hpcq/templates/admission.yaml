{{- /*
The API server evaluates these by itself, so nothing depends on a running hpcq. They tell requesters apart by their
rights, not their names, which differ between clusters.
*/}}
{{- $notes := list "record" "stop" "control" "launch" "script" "confine" "processes" }}
{{- $keys := printf "['hpcq.io/%s']" (join "', 'hpcq.io/" $notes) }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: hpcq-job-pods
  labels:
    {{- include "hpcq.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [pods, pods/ephemeralcontainers, pods/resize]
  matchConditions:
    - name: not-the-controller
      expression: request.userInfo.username != 'system:serviceaccount:{{ .Release.Namespace }}:hpcq-controller'
    - name: marked-as-a-job-pod
      expression: >-
        [object, oldObject].exists(pod, pod != null && (
          has(pod.metadata.annotations) && {{ $keys }}.exists(key, key in pod.metadata.annotations) ||
          has(pod.metadata.finalizers) && 'hpcq.io/charge' in pod.metadata.finalizers))
  variables:
    # No role of the chart has this verb, and cluster-admin has every verb.
    - name: overrides
      expression: authorizer.group('hpcq.io').resource('hpcjobs').check('override').allowed()
  validations:
    # Where the controller manager is a cluster administrator, a Deployment's template must not pass for its word.
    - expression: >-
        oldObject != null || variables.overrides &&
        object.metadata.?ownerReferences.orValue([]).all(owner, owner.kind == 'HpcJob')
      reason: Forbidden
      message: only hpcq's controller may create a pod with hpcq's annotations or finalizer; submit an HpcJob instead
    # Owners and other finalizers stay free, for the garbage collector.
    - expression: >-
        oldObject == null || object.spec == oldObject.spec &&
        {{ $keys }}.all(key, object.metadata.?annotations[?key] == oldObject.metadata.?annotations[?key]) &&
        ['hpcq.io/job', 'hpcq.io/job-id', 'hpcq.io/attempt', 'hpcq.io/node-rank', 'hpcq.io/array-index',
         'hpcq.io/protected'].all(key,
          object.metadata.?labels[?key] == oldObject.metadata.?labels[?key]) &&
        ('hpcq.io/charge' in object.metadata.?finalizers.orValue([])) ==
        ('hpcq.io/charge' in oldObject.metadata.?finalizers.orValue([])) || variables.overrides
      reason: Forbidden
      message: only hpcq's controller may change a job's pod, or hpcq's annotations or finalizer; change the HpcJob instead
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: hpcq-user-claims
  labels:
    {{- include "hpcq.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE, DELETE]
        resources: [persistentvolumeclaims]
  matchConditions:
    {{- include "hpcq.ordinaryUser" . | nindent 4 }}
  validations:
    - expression: >-
        [object, oldObject].all(claim, claim == null || !claim.metadata.?labels[?'hpcq.io/provided'].hasValue())
      reason: Forbidden
      message: only an administrator may create, change or delete a claim that the site provides
    - expression: >-
        object == null || (oldObject == null
          ? !has(object.spec.volumeName) && !has(object.spec.selector) && object.spec.?storageClassName.orValue('') != ''
          : object.spec.?volumeName == oldObject.spec.?volumeName)
      reason: Forbidden
      message: a claim of your own must name a storageClassName, and no volumeName or selector
    # These annotations override the class, or say that a claim is bound.
    - expression: >-
        object == null || object.metadata.?annotations.orValue({}).all(key,
          !key.matches('^(pv|volume|volume[.]beta)[.]kubernetes[.]io/') ||
          oldObject != null && object.metadata.?annotations[?key] == oldObject.metadata.?annotations[?key])
      reason: Forbidden
      message: only Kubernetes may set its own volume annotations on a claim
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: hpcq-user-secrets
  labels:
    {{- include "hpcq.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [secrets]
  matchConditions:
    {{- include "hpcq.ordinaryUser" . | nindent 4 }}
  variables:
    - name: isPayload
      expression: object.metadata.?labels[?'hpcq.io/payload'].orValue('') == 'true'
    - name: wasOwn
      expression: oldObject != null && oldObject.metadata.?labels[?'hpcq.io/payload'].orValue('') != 'true'
    - name: full
      expression: namespaceObject.metadata.?annotations[?'hpcq.io/secrets-full'].orValue('')
  validations:
    - expression: oldObject != null || object.?type.orValue('') != 'kubernetes.io/service-account-token'
      reason: Forbidden
      message: a token that never expires would outlive your login; each job gets a token of its own
    - expression: variables.isPayload || variables.wasOwn || variables.full == ''
      reason: Forbidden
      messageExpression: variables.full
    # The controller reads only metadata, and counts a user's bytes by this annotation. The data is in base64 here.
    - expression: >-
        !variables.isPayload || object.?data.orValue({}).all(key, key == 'data' &&
          size(object.data[key]) * 3 <= 8 + 4 * int(object.metadata.?annotations[?'hpcq.io/bytes'].orValue('0')) &&
          int(object.metadata.annotations['hpcq.io/bytes']) <= 1048576)
      reason: Forbidden
      message: a Secret labelled hpcq.io/payload has the one key data, whose size is in the annotation hpcq.io/bytes
---
# The controller sets the annotation while a user, or the cluster, has all the jobs that it may store.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: hpcq-queue-limits
  labels:
    {{- include "hpcq.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchLabels: {hpcq.io/queue-full: "true"}
    resourceRules:
      - apiGroups: [hpcq.io]
        apiVersions: ["*"]
        operations: [CREATE]
        resources: [hpcjobs]
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [secrets]
  validations:
    - expression: >-
        !namespaceObject.metadata.?annotations[?'hpcq.io/queue-full'].hasValue() ||
        request.resource.resource == 'secrets' && !object.metadata.?labels[?'hpcq.io/payload'].hasValue()
      reason: Forbidden
      messageExpression: "'QueueFull: ' + namespaceObject.metadata.annotations['hpcq.io/queue-full']"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: hpcq-user-tokens
  labels:
    {{- include "hpcq.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [serviceaccounts/token]
        resourceNames: [default, hpcq-administrator]
  matchConditions:
    - name: not-a-kubelet
      expression: "!('system:nodes' in request.userInfo.groups)"
    - name: has-the-right-from-hpcq
      expression: >-
        request.namespace == '{{ .Release.Namespace }}' ||
        authorizer.group('hpcq.io').resource('hpcjobs').namespace(request.namespace).check('create').allowed()
    - name: cannot-create-pods
      expression: "!authorizer.group('').resource('pods').namespace(request.namespace).check('create').allowed()"
  validations:
    - expression: object.spec.?audiences.orValue([]) == ['hpcq'] && object.spec.?expirationSeconds.orValue(3600) <= 3600
      reason: Forbidden
      message: you may ask only for a token for the audience hpcq, of at most an hour
    # The history takes a token that names a pod for that pod's own word.
    - expression: "!has(object.spec.boundObjectRef) || object.spec.boundObjectRef == null"
      reason: Forbidden
      message: you may not ask for a token that is bound to an object
---
# The history records who changed a job from this annotation, which holds a time, a space and a username.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: hpcq-changed-by
  labels:
    {{- include "hpcq.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [hpcq.io]
        apiVersions: ["*"]
        # The controller believes only a value that changes, so a new job is spared the check.
        operations: [UPDATE]
        resources: [hpcjobs]
  variables:
    - name: new
      expression: object.metadata.?annotations[?'hpcq.io/changed-by'].orValue('')
    - name: old
      expression: oldObject.metadata.?annotations[?'hpcq.io/changed-by'].orValue('')
  validations:
    - expression: >-
        variables.new in ['', variables.old] ||
        variables.new == variables.new.split(' ', 2)[0] + ' ' + request.userInfo.username
      reason: Forbidden
      message: the annotation hpcq.io/changed-by must be a time, a space and your own username
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: hpcq-account-managers
  labels:
    {{- include "hpcq.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [hpcq.io]
        apiVersions: ["*"]
        operations: [UPDATE]
        resources: [accounts]
  matchConditions:
    - name: cannot-create-accounts
      expression: "!authorizer.group('hpcq.io').resource('accounts').check('create').allowed()"
  variables:
    - {name: new, expression: "dyn(object).?spec.orValue({})"}
    - {name: old, expression: "dyn(oldObject).?spec.orValue({})"}
    - {name: terms, expression: "['maxTime', 'perJob', 'perUser', 'qoses', 'default', 'defaultQos', 'allowPartitions']"}
    - name: newTerms
      expression: variables.new.?users.orValue([]).filter(user, variables.terms.exists(term, term in user))
    - name: oldTerms
      expression: >-
        variables.old.?users.orValue([]).filter(user, variables.terms.exists(term, term in user) &&
          user['namespace'] in variables.new.?namespaces.orValue([]))
  validations:
    - expression: >-
        [variables.new, variables.old].all(spec, spec.all(field,
          field in ['namespaces', 'users'] || variables.new[?field] == variables.old[?field]))
      reason: Forbidden
      message: an account manager may change only namespaces, and the shares and budgets of users
    # A user's terms replace the account's limits, so they could lift them.
    - expression: >-
        (['namespace'] + variables.terms).all(field,
          variables.newTerms.map(user, user[?field]) == variables.oldTerms.map(user, user[?field]))
      reason: Forbidden
      message: only an administrator may change a user's limits
    # Removing a user and adding them again would lift their limits too.
    - expression: >-
        variables.old.?users.orValue([]).all(user, user['namespace'] in variables.new.?namespaces.orValue([]) ||
          !['maxTime', 'perJob', 'perUser', 'qoses', 'allowPartitions'].exists(limit, limit in user))
      reason: Forbidden
      message: only an administrator may change the membership of a user who has limits of their own
    - expression: >-
        object.metadata.?labels == oldObject.metadata.?labels &&
        object.metadata.?ownerReferences.orValue([]).all(owner, owner in oldObject.metadata.?ownerReferences.orValue([])) &&
        object.metadata.?finalizers.orValue([]).all(name, name in oldObject.metadata.?finalizers.orValue([]))
      reason: Forbidden
      message: only an administrator may change an account's labels, or give it owners or finalizers
{{- range list "job-pods" "user-claims" "user-secrets" "queue-limits" "user-tokens" "changed-by" "account-managers" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: hpcq-{{ . }}
  labels:
    {{- include "hpcq.labels" $ | nindent 4 }}
spec:
  policyName: hpcq-{{ . }}
  validationActions: [Deny]
{{- end }}
