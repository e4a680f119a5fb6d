"""What the scheduler tells others. Scheduling never waits for any of it."""
