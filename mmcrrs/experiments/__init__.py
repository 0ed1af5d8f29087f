"""The papers' experiments: ablations, the genetic search and the regression simulations."""
