"""All SQL, transactions and migrations, and the JetStream streams and subjects."""
