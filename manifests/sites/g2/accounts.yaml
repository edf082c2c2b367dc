# Examples: an account for each group's members, and one for everybody else. None has a budget.
apiVersion: hpcq.io/v1alpha1
kind: Account
metadata: {name: group-a}
spec: {namespaces: [user-a]}
---
apiVersion: hpcq.io/v1alpha1
kind: Account
metadata: {name: group-b}
spec: {namespaces: [user-b]}
---
apiVersion: hpcq.io/v1alpha1
kind: Account
metadata: {name: guests}
spec: {namespaces: [user-c, user-d]}
