"""Load, fine-tune and apply pretrained transformer encoders."""
