# Examples. `linearize` gives each a monthly quota: 30 days' part of its budget.
apiVersion: hpcq.io/v1alpha1
kind: Account
metadata: {name: chem}
spec:
  namespaces: [user-a, user-b]
  budget: {coreHours: 480000, start: "2026-01-01", end: "2029-12-31", linearize: true}
---
apiVersion: hpcq.io/v1alpha1
kind: Account
metadata: {name: climate}
spec:
  namespaces: [user-c]
  budget: {coreHours: 20000000, start: "2026-01-01", end: "2029-12-31", linearize: true}
---
# Nobody charges this one. Making it an account's parent opens m100_fua_prod to that account.
apiVersion: hpcq.io/v1alpha1
kind: Account
metadata: {name: eurofusion}
spec: {}
---
apiVersion: hpcq.io/v1alpha1
kind: Account
metadata: {name: plasma}
spec:
  parent: eurofusion
  namespaces: [user-d]
  budget: {coreHours: 4000000, start: "2026-01-01", end: "2029-12-31", linearize: true}
