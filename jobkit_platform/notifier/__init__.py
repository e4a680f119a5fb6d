"""Tells users when their jobs end. It is apart from the scheduler, so that no receiver can delay a job."""
