-- Arguments: a ticket.
leave(take())
