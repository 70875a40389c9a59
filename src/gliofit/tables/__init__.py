"""Tables that users bring, and the ones that gliofit writes."""
