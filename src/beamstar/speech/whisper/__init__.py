"""Transcribing a window of audio with Whisper."""
