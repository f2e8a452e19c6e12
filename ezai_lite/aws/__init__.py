"""What every AWS service needs, with no SDK: a region, credentials, and signatures."""
