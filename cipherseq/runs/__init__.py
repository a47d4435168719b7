"""What is stored: run folders, checkpoints and exports, of this release and of earlier ones."""
