# The guide has no budgets, so all users share one account. These users are examples.
apiVersion: hpcq.io/v1alpha1
kind: Account
metadata: {name: aub}
spec: {namespaces: [user-a, user-b]}
