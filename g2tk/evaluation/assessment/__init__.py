"""Direct Assessment: people rate translations from 0 to 6."""
