"""The posterior mode or the maximum of the likelihood, without sampling."""
