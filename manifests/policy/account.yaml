# A project that jobs are charged to. `kubectl get accounts` shows what is left.
apiVersion: hpcq.io/v1alpha1
kind: Account
metadata:
  name: chem
spec:
  # Who may charge it. A namespace is a user.
  namespaces: [default]
  # Chosen when a user has several accounts and the job names none.
  default: true
  # A job starts only if its whole time limit is affordable. Add start and end to bound the dates.
  budget:
    coreHours: 120000
