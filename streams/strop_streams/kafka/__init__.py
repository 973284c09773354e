"""The store on Kafka, and the Faust worker that folds it."""
