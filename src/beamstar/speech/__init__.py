"""Speech recognition: reading audio, decoding Whisper and CTC models, and writing subtitles."""
