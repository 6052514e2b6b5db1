import ca.uhn.hl7v2.DefaultHapiContext;
import ca.uhn.hl7v2.HapiContext;
import ca.uhn.hl7v2.app.Connection;
import ca.uhn.hl7v2.llp.HL7Reader;
import ca.uhn.hl7v2.llp.HL7Writer;
import ca.uhn.hl7v2.model.Message;
import ca.uhn.hl7v2.parser.CanonicalModelClassFactory;
import ca.uhn.hl7v2.util.Terser;
import ca.uhn.hl7v2.util.idgenerator.InMemoryIDGenerator;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.file.Files;
import java.nio.file.Path;

/** "send PORT FILE..." or "receive". HAPI parses and validates everything that comes in. */
public class HapiPeer {
    static final HapiContext CONTEXT = new DefaultHapiContext(new CanonicalModelClassFactory("2.5.1"));

    public static void main(String[] arguments) throws Exception {
        CONTEXT.getParserConfiguration().setIdGenerator(new InMemoryIDGenerator());
        if (arguments[0].equals("send")) {
            send(arguments);
        } else {
            receive();
        }
        System.exit(0);
    }

    static void send(String[] arguments) throws Exception {
        Connection connection = CONTEXT.newClient("127.0.0.1", Integer.parseInt(arguments[1]), false);
        for (int i = 2; i < arguments.length; i++) {
            Message message = CONTEXT.getPipeParser().parse(Files.readString(Path.of(arguments[i])));
            // This throws unless the answer is valid and names the message.
            Message answer = connection.getInitiator().sendAndReceive(message);
            Terser fields = new Terser(answer);
            System.out.println(answer.getName() + " " + fields.get("/MSA-1") + " " + fields.get("/ERR-3"));
        }
    }

    /** Prints its port, and then a line for each message as HAPI writes it again, with tabs between segments. */
    static void receive() throws Exception {
        ServerSocket listener = new ServerSocket(0, 8, InetAddress.getByName("127.0.0.1"));
        System.out.println(listener.getLocalPort());
        while (true) {
            try (Socket socket = listener.accept()) {
                HL7Reader reader = CONTEXT.getLowerLayerProtocol().getReader(socket.getInputStream());
                HL7Writer writer = CONTEXT.getLowerLayerProtocol().getWriter(socket.getOutputStream());
                for (String text; (text = reader.getMessage()) != null; ) {
                    Message message = CONTEXT.getPipeParser().parse(text);
                    System.out.println(message.encode().replace('\r', '\t'));
                    writer.writeMessage(message.generateACK().encode());
                }
            } catch (java.io.IOException closed) {
                continue;
            } catch (ca.uhn.hl7v2.HL7Exception invalid) {
                System.out.println("INVALID " + invalid.getMessage());
            }
        }
    }
}
