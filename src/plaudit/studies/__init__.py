"""Many runs: comparing, tuning, explaining and reporting."""
