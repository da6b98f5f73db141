// What the session may do to a state, so that no control is shown that the worker would refuse.

export const maySend = (definition) => definition.may_send.length > 0;

/** Forking, releasing or discarding work, and deleting a consumer. */
export const mayManage = (session) => session.role === "owner" && !session.read_only;
