# Maintenance on one rack. No job starts there if its time limit would reach into these hours.
apiVersion: hpcq.io/v1alpha1
kind: Reservation
metadata:
  name: rack-1-maintenance
spec:
  start: "2027-03-02T08:00:00Z"
  duration: 8h
  nodeSelector:
    matchLabels: {example.org/rack: "1"}
  # With accounts or users, their jobs could run in it by naming it:
  #   accounts: [chem]
