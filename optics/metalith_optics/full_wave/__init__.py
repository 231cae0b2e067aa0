"""The full-wave judge: whole surfaces solved by Meep, which no design loop uses."""
