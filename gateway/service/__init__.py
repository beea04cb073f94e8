"""What each route does, whichever way its request came."""
