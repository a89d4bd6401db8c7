"""`cascade`: a policy that runs only the models that a row needs."""
