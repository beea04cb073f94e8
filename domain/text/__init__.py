"""Words for people: schedules, diagnoses and alerts in plain English."""
