"""What two or more of the platform's programs need."""
