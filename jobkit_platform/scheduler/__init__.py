"""The scheduler queues TrainingJobs, places them and runs them as pods."""
