"""Feature extraction, segmentation and DTMF detection."""
