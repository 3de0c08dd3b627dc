"""What is done to points before they get cells."""
