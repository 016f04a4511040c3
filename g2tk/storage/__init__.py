"""The model directory, and the migrations between its formats."""
